#!/bin/sh
# Nothing here touches /var/log/umwelt or the users' own logs.
set -e
if [ "$1" = purge ]; then
	rm -f /etc/umwelt/umwelt.toml /etc/umwelt/host-actions.toml \
		/etc/systemd/system/sockets.target.wants/umwelt-hostactd.socket \
		/etc/systemd/system/user@.service.d/zz-umwelt.conf /etc/modules-load.d/umwelt.conf
	rmdir /etc/umwelt /etc/systemd/system/user@.service.d 2>/dev/null || true
fi
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
