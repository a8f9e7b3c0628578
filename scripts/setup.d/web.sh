# shellcheck shell=bash
# The browser that e2e/browser and bench/web drive. Ubuntu calls its package chromium-browser.
if ! command -v chromium chromium-browser google-chrome >/dev/null; then
  if grep -q '^ID=ubuntu' /etc/os-release; then apt_install chromium-browser; else apt_install chromium; fi
fi
