#!/bin/sh
# dpkg passes "remove", and rpm 0, unless this is a part of an upgrade.
set -e
case $1 in
remove | 0) ;;
*) exit 0 ;;
esac

if [ -d /run/systemd/system ]; then
	systemctl stop umwelt-hostactd.socket umwelt-hostactd.service || true
fi
# dpkg remembers that the socket was enabled until the package is purged.
if [ "$1" = 0 ]; then
	rm -f /etc/systemd/system/sockets.target.wants/umwelt-hostactd.socket
fi
