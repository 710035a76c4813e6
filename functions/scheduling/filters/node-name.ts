import type { Filter } from '../filter.ts';

export const filterNodeName: Filter = ({ nodeName }) =>
  nodeName ? ({ node }) => (node.name === nodeName ? undefined : { filter: 'NodeName' }) : undefined;
