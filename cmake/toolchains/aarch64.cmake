set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

# qemu resolves absolute paths under `root` first. ONNX Runtime crashes on the host's /proc/cpuinfo,
# so these files describe two Cortex-A76 cores, which also have no SVE to emulate.
set(root ${CMAKE_BINARY_DIR}/root)
set(core "CPU implementer : 0x41\nCPU architecture: 8\nCPU variant : 0x4\nCPU part : 0xd0b\n")
string(APPEND core "CPU revision : 1\n\n")
file(WRITE ${root}/proc/cpuinfo "processor : 0\n${core}processor : 1\n${core}")
file(WRITE ${root}/sys/devices/system/cpu/possible "0-1\n")
file(WRITE ${root}/sys/devices/system/cpu/present "0-1\n")
file(CREATE_LINK /usr/aarch64-linux-gnu/lib ${root}/lib SYMBOLIC)
file(CREATE_LINK ${CMAKE_CURRENT_LIST_DIR}/../../.deps/gconv/usr ${root}/usr SYMBOLIC)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu cortex-a76 -L ${root})
