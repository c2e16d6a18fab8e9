#!/bin/sh
# Installs ZooKeeper for the demo and the tests, unless it is there already.
# They start their own server, so no service is started here.
set -eu

have() { command -v "$1" >/dev/null; }

if [ -n "${BRIDGE_ZOOKEEPER_CLASSPATH:-}" ] ||
	{ [ -e /usr/share/java/zookeeper.jar ] && have java; } ||
	[ -d /opt/homebrew/opt/zookeeper/libexec ] || [ -d /usr/local/opt/zookeeper/libexec ]; then
	exit 0
fi

if have apt-get; then
	sudo=sudo
	[ "$(id -u)" -ne 0 ] || sudo=
	echo "Installing the package zookeeper with apt-get."
	$sudo apt-get update -qq
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends zookeeper
elif have brew; then
	brew install zookeeper
else
	echo "Install ZooKeeper and Java, then set BRIDGE_ZOOKEEPER_CLASSPATH, such as to '/opt/zookeeper/lib/*'." >&2
	exit 1
fi
