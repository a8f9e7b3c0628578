# shellcheck shell=bash
# Loops whose ends are hard to see: Twisted's, and asyncio on a CPython whose frames are not read.
apt_install python3-twisted
conda_install python3.10 python=3.10
