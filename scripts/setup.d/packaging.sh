# shellcheck shell=bash
# What checks the packages, the systemd unit and the Helm chart.
apt_install git rpm systemd
conda_install helm 'kubernetes-helm=4'
