"""Installs conda-forge packages in a folder: conda_install.py FOLDER SPEC..."""

import asyncio
import sys

import rattler


async def install(folder: str, specs: list[str]) -> None:
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=system)
    await rattler.install(records, folder, show_progress=False)


asyncio.run(install(sys.argv[1], sys.argv[2:]))
