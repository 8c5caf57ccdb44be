#include "device/built_in.h"

extern const char dc_device_sm8650[], dc_device_sm8750[], dc_device_sc8380xp[],
    dc_device_sc8480xp[];

/* QNN's `soc_model` numbers. */
enum {
    SM8350 = 30,
    SM8325 = 34,
    SM8450 = 36,
    SC8280X = 37,
    SM8475 = 42,
    SM8550 = 43,
    SC8380XP = 60,
    SM8635 = 68,
    SM8750 = 69,
    SM7675 = 70,
    SM8850 = 87,
    SC8480XP = 88,
};

const char *dc_device_get_built_in_text(uint32_t soc)
{
    switch (soc) {
    /* NPU architectures v68, v69 and v73: sc8380xp (v73) is the oldest that has a description. */
    case SM8350:
    case SM8325:
    case SM8450:
    case SC8280X:
    case SM8475:
    case SM8550:
    case SM8635:
    case SM7675:
    case SC8380XP: return dc_device_sc8380xp;
    /* sm8850 has sc8480xp's NPU architecture (v81), but a phone's memory bus and power limit. */
    case SM8850:
    case SM8750: return dc_device_sm8750;
    case SC8480XP: return dc_device_sc8480xp;
    default: return dc_device_sm8650;
    }
}
