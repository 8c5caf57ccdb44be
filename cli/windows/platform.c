#include "../platform.h"

#include "../text.h"

#include <fcntl.h>
#include <io.h>
#include <stdatomic.h>
#include <stdlib.h>

#include <windows.h>

#include <shellapi.h> /* it needs windows.h */

enum { STDOUT_DESCRIPTOR = 1, STDERR_DESCRIPTOR = 2 };

static atomic_bool is_cancel_requested;

static char *convert_to_utf8(const wchar_t *text)
{
    int size = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *utf8 = cli_check_alloc(calloc((size_t)size + 1, 1));
    WideCharToMultiByte(CP_UTF8, 0, text, -1, utf8, size, NULL, NULL);
    return utf8;
}

/* The arguments of main are in the ANSI code page, which cannot represent every path. The library
 * sets ONNX Runtime's environment variables itself. */
char **cli_initialize_process(int *argc, char **argv)
{
    _setmode(STDOUT_DESCRIPTOR, _O_BINARY);
    wchar_t **wide_arguments = cli_check_alloc(CommandLineToArgvW(GetCommandLineW(), argc));
    argv = cli_check_alloc(calloc((size_t)*argc + 1, sizeof *argv));
    for (int i = 0; i < *argc; i++)
        argv[i] = convert_to_utf8(wide_arguments[i]);
    LocalFree((void *)wide_arguments);
    return argv;
}

static BOOL WINAPI request_cancel(DWORD event)
{
    is_cancel_requested = true;
    return event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
}

void cli_install_signal_handlers(void)
{
    SetConsoleCtrlHandler(request_cancel, TRUE);
}

bool cli_is_cancel_requested(void)
{
    return is_cancel_requested;
}

int cli_redirect_stdout_to_stderr(void)
{
    int saved_stdout = _dup(STDOUT_DESCRIPTOR);
    if (saved_stdout >= 0)
        _dup2(STDERR_DESCRIPTOR, STDOUT_DESCRIPTOR);
    return saved_stdout;
}

void cli_restore_stdout(int saved_stdout)
{
    if (saved_stdout < 0)
        return;
    fflush(stdout);
    clearerr(stdout);
    _dup2(saved_stdout, STDOUT_DESCRIPTOR);
    _close(saved_stdout);
}
