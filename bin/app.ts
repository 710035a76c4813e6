#!/usr/bin/env node
import { existsSync } from 'node:fs';
import { App } from 'aws-cdk-lib';
import { getErrorMessage, InvalidInputError } from '../functions/api/errors.ts';
import { parseOptions } from '../functions/api/validation.ts';
import { configProblems } from '../functions/messages/problems/config.ts';
import { readConfig } from '../lib/config-file.ts';
import { configSchema } from '../lib/config-schema.ts';
import { createStacks } from '../lib/stacks.ts';

const app = new App();
const name = app.node.tryGetContext('cluster');
const file = app.node.tryGetContext('config');

/** With a file, `-c cluster=NAME` selects from it, so that the cluster is never deployed without its options. */
function selectConfig() {
  const path = file ?? 'spillway.yaml';
  if (name !== undefined && file === undefined && !existsSync(path))
    return parseOptions(configSchema, { clusters: [{ name: String(name) }] }, () => '-c cluster');
  const config = readConfig(path);
  const clusters = config.clusters.filter((cluster) => name === undefined || cluster.name === String(name));
  if (clusters.length === 0) throw new InvalidInputError(configProblems.ClusterNotListed(path, name));
  return { ...config, clusters };
}

try {
  createStacks(app, selectConfig());
  if (!process.env.CDK_OUTDIR) throw new InvalidInputError(configProblems.NotRunByCdk());
  app.synth();
} catch (error) {
  console.error(`spillway: ${getErrorMessage(error)}`);
  process.exit(1);
}
