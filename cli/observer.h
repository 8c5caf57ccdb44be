/* Progress messages on stderr, and cancellation by signals. */
#ifndef CLI_OBSERVER_H
#define CLI_OBSERVER_H

#include <decrest/base.h>

decrest_observer cli_get_observer(void);

#endif
