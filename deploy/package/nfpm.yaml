# deploy/build fills in the variables.
name: loopscope
arch: ${ARCH}
version: ${VERSION}
section: admin
maintainer: The loopscope maintainers
description: Says whether event loops are turning, and if not, what holds them
homepage: https://github.com/loopscope/loopscope
license: Apache-2.0 AND (MIT OR GPL-2.0-only)
contents:
  - { src: "${STAGE}/loopscope", dst: /usr/bin/loopscope, expand: true }
  - { src: "${STAGE}/bash", dst: /usr/share/bash-completion/completions/loopscope, expand: true }
  - { src: "${STAGE}/zsh", dst: /usr/share/zsh/vendor-completions/_loopscope, expand: true, packager: deb }
  - { src: "${STAGE}/zsh", dst: /usr/share/zsh/site-functions/_loopscope, expand: true, packager: rpm }
  - { src: "${STAGE}/fish", dst: /usr/share/fish/vendor_completions.d/loopscope.fish, expand: true }
  - { src: "${STAGE}/third-party-licences.txt", dst: /usr/share/doc/loopscope/third-party-licences.txt, expand: true }
  - { src: LICENSE, dst: /usr/share/doc/loopscope/copyright }
  - { src: LICENSES/*, dst: /usr/share/doc/loopscope/LICENSES/ }
  - { src: deploy/package/loopscope.service, dst: /usr/lib/systemd/system/loopscope.service }
  - { src: deploy/package/sysusers.conf, dst: /usr/lib/sysusers.d/loopscope.conf }
  - { src: deploy/package/generator, dst: /usr/lib/systemd/system-generators/loopscope-generator, file_info: { mode: 0755 } }
  - { src: deploy/package/environment, dst: /etc/default/loopscope, type: config|noreplace, file_info: { mode: 0600 } }
scripts:
  postinstall: deploy/package/postinstall
  preremove: deploy/package/preremove
