/* The ACPI platform profile, which a Linux desktop's power-saver setting selects. */
#include "sensors/sysfs.h"

static void read_profile(void *state, const char *directory, dc_sensor_poll *poll)
{
    (void)state;
    dc_sysfs_string profile = dc_sysfs_read_string(directory, "platform_profile");
    if (!*profile.text || dc_sysfs_matches_any(profile.text, "custom"))
        return;
    bool is_low_power = dc_sysfs_matches_any(profile.text, "low-power quiet");
    dc_poll_report_answer(poll, &poll->readings.conditions.saves_power,
                          dc_answer_from_bool(is_low_power), directory);
}

const dc_sensor_source dc_platform_profile_source = {
    .directory = "firmware/acpi",
    .read = read_profile,
};
