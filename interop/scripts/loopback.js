// Makes every connection that would leave this machine throw. The x402 packages fall back to public
// hosts, and a signature made for the devnet is valid on testnet too.
import net from "node:net";

const LOOPBACK = new net.BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8, "ipv4");
LOOPBACK.addAddress("::1", "ipv6");

/** @param {string} host */
function isLoopback(host) {
  return host === "localhost" || LOOPBACK.check(host, net.isIPv6(host) ? "ipv6" : "ipv4");
}

/**
 * The host that the arguments of `Socket.connect` name; none for a Unix socket.
 * @param {any[]} args
 * @returns {string | undefined}
 */
function hostOf(args) {
  // `net.connect` passes its arguments on as one array.
  const [first, second] = Array.isArray(args[0]) ? args[0] : args;
  if (typeof first === "object") return first.path ? undefined : first.host || "localhost";
  if (Number.isNaN(Number(first))) return undefined;
  return typeof second === "string" ? second : "localhost";
}

// fetch, http and tls all connect through this method.
net.Socket.prototype.connect = new Proxy(net.Socket.prototype.connect, {
  apply(connect, socket, args) {
    const host = hostOf(args);
    if (host === undefined || !isLoopback(host)) {
      throw new Error(`refused to connect to ${host ?? "a Unix socket"}: only loopback is allowed`);
    }
    return Reflect.apply(connect, socket, args);
  },
});

// A proxy on loopback would carry a request out for us.
for (const name of Object.keys(process.env)) {
  if (/_proxy$/i.test(name)) delete process.env[name];
}
