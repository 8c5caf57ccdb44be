"""Install a group of packages from conda-forge, with no conda and no root.

Usage: set_up.py DIRECTORY, whose last component is a key of GROUPS.
"""

import asyncio
import os
import shutil
import sys
from pathlib import Path

import rattler

GROUPS = {
    # ONNX Runtime's wheel has the library but no headers. 1.24.2 is the minimum supported.
    "native": {
        "onnxruntime-cpp": "==1.24.2 *cpu*",
        "jansson": "==2.15.0",
        "libcrc32c": "==1.1.2",
        "cmocka": "==2.0.1",
        "xxhash": "==0.8.3",
    },
    # A software Vulkan driver, for the tests.
    "lavapipe": {"mesa-lavapipe": "==26.2.3", "libvulkan-loader": "1.4.*"},
}


async def install_group(prefix: Path) -> None:
    pinned_versions = GROUPS[prefix.name]
    cache_directory = prefix.parent / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        [f"{name} {version}" for name, version in pinned_versions.items()],
        gateway=rattler.Gateway(cache_dir=cache_directory / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    if prefix.name == "native":
        # Their dependencies are the C and C++ runtime libraries, which must come from the system.
        records = [record for record in records if record.name.normalized in pinned_versions]
    await rattler.install(
        records, prefix, cache_dir=cache_directory / "packages", show_progress=False
    )
    if prefix.name == "native":
        # decrest contains code from these packages, so their licences are installed with it.
        (prefix / "notices").mkdir(exist_ok=True)
        for record in records:
            name = record.name.normalized
            package_directory = (
                cache_directory / "packages" / f"{name}-{record.version}-{record.build}"
            )
            for license_path in package_directory.glob("info/licenses/LICENSE"):
                shutil.copy(license_path, prefix / "notices" / f"{name}.txt")


if __name__ == "__main__":
    asyncio.run(install_group(Path(sys.argv[1]).resolve()))
    # The installer's threads can outlive the interpreter, and crash it as it shuts down.
    sys.stdout.flush()
    os._exit(0)
