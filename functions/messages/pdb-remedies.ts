// The causes and remedies of a PDB's wait that depend on the PDB.

export const describeNeverAllowsRemedy = (minReplicas?: number) =>
  minReplicas === undefined
    ? 'change the PDB to maxUnavailable: 1; with its current spec, no number of replicas allows a disruption'
    : `scale to ${minReplicas} replicas or more, or change the PDB to maxUnavailable: 1`;

export const NO_EXPECTED_PODS_REMEDY =
  'give the PDB an integer minAvailable below its number of pods; with its current spec, its expectedPods is 0';

export const describeUnscalablePod = (podKey: string, controller: string, message: string) =>
  `it selects pod ${podKey}, whose controller ${controller} has no known scale (${message})`;

export const describeUnscalablePodRemedy = (podKey: string) =>
  `delete pod ${podKey} or wait until it is deleted, narrow the PDB's selector, or give the PDB an integer minAvailable`;
