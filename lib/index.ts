export type { EksCluster, PolicyProps, SpillwayProps } from './props.ts';
export { Spillway } from './spillway.ts';
