# shellcheck shell=bash disable=SC2154 # scripts/setup sets $tools
# A second kernel to test on. It is unpacked, not installed, so the machine boots as before.
architecture=$(dpkg --print-architecture)
if [ "$architecture" = arm64 ]; then apt_install qemu-system-arm; else apt_install qemu-system-x86; fi
apt_install busybox-static cpio
if [ ! -s "$tools/kernel/vmlinuz" ]; then
  mkdir -p "$tools/kernel"
  (
    cd "$tools/kernel" || exit
    as_root apt-get -qq update
    # Debian 12's is 6.1. Other releases, and Ubuntu, give their own.
    image=$(apt-cache depends "linux-image-cloud-$architecture" linux-image-virtual 2>/dev/null | awk '/Depends: linux-image-[0-9]/ { print $2; exit }')
    apt-get -qq -o APT::Sandbox::User=root download "$image"
    dpkg-deb --fsys-tarfile ./*.deb | tar -xO --wildcards '*/vmlinuz-*' >unpacked
    mv unpacked vmlinuz
    rm ./*.deb
  )
fi
