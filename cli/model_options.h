/* Options that have a value for each of a command's operands, which are models.
 *
 * A scalar option takes one value for all models, or one for each in order, comma-separated or
 * repeated. The value "none" selects the default. A list option applies to all models, unless its
 * value begins with "MODEL:", which is a model's position from 1, its path, its file name, or that
 * name without the extension.
 *
 * With a single model, the last occurrence of a scalar option applies, and there is no prefix. */
#ifndef CLI_MODEL_OPTIONS_H
#define CLI_MODEL_OPTIONS_H

#include "command.h"

/* Stores the values for model `model_index` in the destinations of the options that have
 * `model_values`. The caller first resets those destinations. */
decrest_status cli_apply_model_options(const cli_command *command, decrest_strings model_paths,
                                       size_t model_index, decrest_error *err);

#endif
