#!/bin/bash
# Usage: make-root.sh BINARY FOLDER WITH_SHELL
# Fills FOLDER with the image's whole file system: the binary and what it needs of this Debian system.
set -euo pipefail
binary=$1 root=$2 with_shell=$3

copy() {
  install -D -m "$1" "$2" "$root$2"
}

install -D "$binary" "$root/usr/local/bin/retry-proxy"
install -D -m 644 LICENSE "$root/usr/share/doc/retry-proxy/copyright"
install -d "$root/etc/retry-proxy" "$root/var/lib/dpkg/status.d"
install -d -m 1777 "$root/tmp"

# Each package's licence goes along, and its record where vulnerability scanners look for it.
credit() {
  copy 644 "/usr/share/doc/$1/copyright"
  dpkg-query --status "$1" >"$root/var/lib/dpkg/status.d/$1"
}

for library in $(ldd "$binary" | grep -o '/[^ ]*'); do
  copy 755 "$library"
  credit "$(dpkg-query --search "*$library" | cut -d: -f1 | head -n 1)"
done

# OpenSSL looks for the trusted certificates in its own folder.
copy 644 /etc/ssl/certs/ca-certificates.crt
install -d "$root/usr/lib/ssl"
ln -s /etc/ssl/certs/ca-certificates.crt "$root/usr/lib/ssl/cert.pem"
credit ca-certificates

echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
echo 'retry-proxy:x:65532:65532::/:/sbin/nologin' >"$root/etc/passwd"
echo 'retry-proxy:x:65532:' >"$root/etc/group"

if [[ $with_shell == true ]]; then
  copy 755 /bin/busybox
  for tool in $(busybox --list | grep -vx busybox); do
    ln -s busybox "$root/bin/$tool"
  done
  credit busybox-static
elif [[ $with_shell != false ]]; then
  echo "WITH_SHELL must be true or false, not \"$with_shell\"" >&2
  exit 2
fi
