#include "../platform.h"

#include "../text.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* If descriptor 0, 1 or 2 were closed, the next file opened would reuse it and receive the
 * printed output. */
static void reserve_standard_descriptors(void)
{
    int descriptor;
    do
        descriptor = open("/dev/null", O_RDONLY);
    while (descriptor >= 0 && descriptor <= STDERR_FILENO);
    if (descriptor >= 0)
        close(descriptor);
}

/* ONNX Runtime reads these settings only from the environment. */
static void configure_onnx_runtime(void)
{
    setenv("ORT_DISABLE_TELEMETRY", "1", true);
    setenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1", false);
}

char **cli_initialize_process(int *argc, char **argv) // NOLINT(readability-non-const-parameter)
{
    (void)argc;
    configure_onnx_runtime();
    reserve_standard_descriptors();
    return argv;
}

static volatile sig_atomic_t is_cancel_requested;

static void request_cancel(int signal_number)
{
    (void)signal_number;
    is_cancel_requested = 1;
}

static void cancel_on_signal(int signal_number)
{
    sigaction(signal_number, &(struct sigaction){.sa_handler = request_cancel}, NULL);
}

void cli_install_signal_handlers(void)
{
    struct sigaction hangup;
    cancel_on_signal(SIGINT);
    cancel_on_signal(SIGTERM);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* respect nohup */
        cancel_on_signal(SIGHUP);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

void cli_cancel_on_all_signals(void)
{
    static const int signal_numbers[] = {SIGQUIT, SIGTSTP, SIGUSR1,   SIGUSR2, SIGALRM,
                                         SIGXCPU, SIGPWR,  SIGVTALRM, SIGIO};
    for (size_t i = 0; i < CLI_ARRAY_SIZE(signal_numbers); i++)
        cancel_on_signal(signal_numbers[i]);
    signal(SIGTTOU, SIG_IGN);
}

bool cli_is_cancel_requested(void)
{
    return is_cancel_requested;
}

int cli_redirect_stdout_to_stderr(void)
{
    int saved_stdout = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    if (saved_stdout >= 0)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    return saved_stdout;
}

void cli_restore_stdout(int saved_stdout)
{
    if (saved_stdout < 0)
        return;
    fflush(stdout);
    clearerr(stdout);
    dup2(saved_stdout, STDOUT_FILENO);
    close(saved_stdout);
}
