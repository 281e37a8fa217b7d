import ipaddr from 'ipaddr.js';
import type { ProxyConfig } from './config.js';

const WITH_PORT = /^(\[.*\]|[^:]*):(\d+)$/;

/** The proxy for a connection, or nothing where it goes straight there. An IPv6 `hostname` has no brackets. */
export function proxyFor(
  proxy: ProxyConfig | undefined,
  { protocol, hostname, port }: { protocol: string; hostname: string; port: number },
): string | undefined {
  const host = hostname.toLowerCase().replace(/\.$/, '');
  if (!proxy || isThisMachine(host) || proxy.except.some((entry) => covers(entry, host, port))) return undefined;
  return protocol === 'https:' ? proxy.https : proxy.http;
}

/** A proxy would take such an address for its own. */
function isThisMachine(host: string): boolean {
  if (!ipaddr.isValid(host)) return /(^|\.)localhost$/.test(host);
  return ['loopback', 'unspecified'].includes(ipaddr.process(host).range());
}

/** An entry of NO_PROXY is `*`, a range of addresses, or an address or a domain, with or without a port. */
function covers(entry: string, host: string, port: number): boolean {
  if (entry === '*') return true;
  const [, written = entry, onlyPort] = WITH_PORT.exec(entry) ?? [];
  if (onlyPort && Number(onlyPort) !== port) return false;
  const name = written.replace(/^\*?\.|\.$|[[\]]/g, '');
  if (!ipaddr.isValid(host)) return host === name || host.endsWith(`.${name}`);
  const address = ipaddr.process(host);
  if (!ipaddr.isValidCIDR(name)) return ipaddr.isValid(name) && String(ipaddr.process(name)) === String(address);
  const range = ipaddr.parseCIDR(name);
  return range[0].kind() === address.kind() && address.match(range);
}
