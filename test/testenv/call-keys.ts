// Identifies a call across runs, in which generated names and the order of concurrent calls differ.

/** Replaces generated pod names, template hashes, instance names and resource versions with constants. */
export function formatKubernetesCall({ method, path }) {
  const stablePath = decodeURIComponent(path)
    .replace(/(\/pods\/\w+)-\w+-\w{5}\b/, '$1-POD')
    .replace(/\/events\/[^/?]+/, '/events/EVENT')
    .replace(/\/nodes\/i-\w+/, '/nodes/INSTANCE_ID')
    .replace(/\/nodes\/ip-[\w.-]+/, '/nodes/DNS_NAME')
    .replace(/(pod-template-hash)\+in[^&]+/, '$1')
    .replaceAll(/[?&](resourceVersion|timeoutSeconds|continue)=[^&]*/g, '');
  return `${method} ${stablePath}`;
}

/** Returns a function that counts how often it has been called with each key, starting at 1. */
export function createOccurrenceCounter() {
  const counts = new Map();
  return (key) => counts.set(key, (counts.get(key) ?? 0) + 1).get(key);
}
