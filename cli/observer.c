#include "observer.h"

#include "parser.h"
#include "platform.h"

static bool is_cancelled(void *context)
{
    (void)context;
    return cli_is_cancel_requested();
}

static void log_progress(void *context, const char *message)
{
    (void)context;
    cli_log("%s", message);
}

decrest_observer cli_get_observer(void)
{
    return (decrest_observer){.progress = cli_general.is_quiet ? NULL : log_progress,
                              .cancelled = is_cancelled};
}
