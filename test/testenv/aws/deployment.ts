// Deploys with the real CDK CLI, or directly from a synthesized cloud assembly.
import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import {
  CloudFormationClient,
  CreateStackCommand,
  DeleteStackCommand,
  DescribeStacksCommand,
  UpdateStackCommand,
} from '@aws-sdk/client-cloudformation';
import { runCommand } from '../processes.ts';

const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));

export function createDeployment(cloud, { env, clientConfig }) {
  const client = new CloudFormationClient({ ...clientConfig, maxAttempts: 1 });

  async function getStackOutputs(StackName) {
    const { Stacks } = await client.send(new DescribeStacksCommand({ StackName }));
    return Object.fromEntries((Stacks[0].Outputs ?? []).map(({ OutputKey, OutputValue }) => [OutputKey, OutputValue]));
  }

  // Functions load their code from the assembly, which skips zipping, uploading and unzipping it.
  function registerLocalAssets(assembly) {
    for (const manifest of readdirSync(assembly).filter((file) => file.endsWith('.assets.json'))) {
      for (const { source, destinations } of Object.values(readJson(assembly, manifest).files ?? {})) {
        if (source.packaging !== 'zip') continue;
        for (const { objectKey } of Object.values(destinations)) {
          cloud.lambda.localAssets.set(objectKey, resolve(assembly, source.path));
        }
      }
    }
  }

  return {
    getStackOutputs,

    /** Resolves to `{code, stdout, stderr}`, whatever the exit code. */
    runCdk: (args, options = {}) =>
      runCommand('cdk', [...args, '--no-notices'], { cwd: options.cwd, env: { ...env, ...options.env } }),

    async deploy(assembly, StackName) {
      const [, artifact] =
        Object.entries(readJson(assembly, 'manifest.json').artifacts).find(
          ([id, { properties }]) => properties?.templateFile && (properties.stackName ?? id) === StackName,
        ) ?? [];
      if (!artifact) throw new Error(`${assembly} has no stack named ${StackName}`);
      registerLocalAssets(assembly);
      const TemplateBody = readFileSync(join(assembly, artifact.properties.templateFile), 'utf8');
      const Command = cloud.stacks.has(StackName) ? UpdateStackCommand : CreateStackCommand;
      await client.send(new Command({ StackName, TemplateBody, Capabilities: ['CAPABILITY_NAMED_IAM'] }));
      return getStackOutputs(StackName);
    },

    /** Resolves to the outputs that the stack had. */
    async destroy(StackName) {
      const lastOutputs = await getStackOutputs(StackName);
      await client.send(new DeleteStackCommand({ StackName }));
      return lastOutputs;
    },
  };
}
