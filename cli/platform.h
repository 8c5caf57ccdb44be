/* The command's operating system calls, implemented in posix/ and windows/. */
#ifndef CLI_PLATFORM_H
#define CLI_PLATFORM_H

#include <stdbool.h>

/* Prepares the standard streams and the environment. Call it before any thread starts. Returns the
 * `argc` arguments in UTF-8. */
char **cli_initialize_process(int *argc, char **argv);

/* Makes SIGINT, SIGTERM and SIGHUP request cancellation. Ignores SIGPIPE and SIGXFSZ, so that a
 * failed write returns an error. On Windows, Ctrl-C and Ctrl-Break request cancellation. */
void cli_install_signal_handlers(void);

/* Makes the other catchable signals that would terminate or stop the process request cancellation
 * too, and ignores SIGTTOU. POSIX only. */
void cli_cancel_on_all_signals(void);

bool cli_is_cancel_requested(void);

/* Qualcomm's emulator prints to stdout, which must hold only the result. Returns a duplicate of the
 * original descriptor for cli_restore_stdout, or -1 if stdout was not redirected. */
int cli_redirect_stdout_to_stderr(void);
void cli_restore_stdout(int saved_stdout);

#endif
