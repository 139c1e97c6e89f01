#!/bin/sh
# dpkg passes "configure" and any version before. rpm passes how many are installed.
set -e
case $1:${2:-} in
configure: | 1:) first=true ;;
*) first=false ;;
esac

# The package owns no file in /etc. If it did, a changed example would stop an
# unattended dpkg to ask about the administrator's copy.
if $first; then
	[ -d /etc/umwelt ] || install -d -m 755 /etc/umwelt
	for name in umwelt.toml host-actions.toml; do
		[ -e /etc/umwelt/$name ] || [ -L /etc/umwelt/$name ] ||
			install -m 644 /usr/share/umwelt/$name /etc/umwelt/$name
	done
	if command -v systemctl >/dev/null; then
		systemctl --quiet enable umwelt-hostactd.socket || true
	fi
	echo "umwelt: next, run 'sudo umwelt setup' from each account that will use it."
fi

if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
	if systemctl --quiet is-enabled umwelt-hostactd.socket; then
		systemctl start umwelt-hostactd.socket || true
	fi
	# The old daemon waits for its action, which may be this very upgrade.
	systemctl --no-block try-restart umwelt-hostactd.service || true
fi
