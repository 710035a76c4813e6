import type { HostPort } from '../../model/scheduling.ts';
import type { Filter } from '../filter.ts';

const isConflict = (a: HostPort, b: HostPort) =>
  a.port === b.port && a.protocol === b.protocol && (!a.hostIp || !b.hostIp || a.hostIp === b.hostIp);

export const filterNodePorts: Filter = ({ hostPorts }) => {
  if (hostPorts.length === 0) return undefined;
  return ({ pods }, victims) => {
    const usedPorts = [...pods].flatMap((pod) => (victims.includes(pod) ? [] : pod.hostPorts));
    const conflict = hostPorts.find((port) => usedPorts.some((usedPort) => isConflict(port, usedPort)));
    return conflict && { filter: 'NodePorts', port: conflict.port, protocol: conflict.protocol };
  };
};
