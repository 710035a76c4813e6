// Builds the package from a copy of the working tree, and installs it in a project outside the repository.
import { cpSync, existsSync, readdirSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { pickBy } from 'es-toolkit';
import { beforeAll, describe, expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { useTestEnvironment } from '../e2e/environment-fixture.ts';
import { buildDeployment } from '../testenv/kubernetes/manifests.ts';
import { createIsolatedEnv, createTempDirectory, repositoryRoot, runCommand } from '../testenv/processes.ts';

const env = useTestEnvironment();
const NODE_MODULES_DIRECTORY = realpathSync(join(repositoryRoot, 'node_modules'));
/** This PATH excludes the repository's development tools, such as esbuild. */
const MINIMAL_ENV = createIsolatedEnv({ PATH: [dirname(process.execPath), '/usr/bin', '/bin'].join(delimiter) });

async function runSuccessfully(command, args, cwd, processEnv = MINIMAL_ENV) {
  const { code, stdout, stderr } = await runCommand(command, args, { cwd, env: processEnv });
  expect(code, stdout + stderr).toBe(0);
  return stdout;
}

/** npm inherits the user's registry, proxy and cache configuration. */
const NPM_ENV = {
  npm_config_userconfig: join(homedir(), '.npmrc'),
  npm_config_cache: join(homedir(), '.npm'),
  ...pickBy(process.env, (_, key) =>
    /^(npm_config_(registry|userconfig|globalconfig|cache|cafile)|(https?|no)_proxy|node_extra_ca_certs)$/i.test(key),
  ),
  ...MINIMAL_ENV,
  npm_config_prefer_offline: 'true',
  npm_config_audit: 'false',
};

async function copyWorkingTree() {
  const sourceDirectory = createTempDirectory('source');
  const fileList = await runSuccessfully(
    'git',
    ['ls-files', '-z', '--cached', '--others', '--exclude-standard'],
    repositoryRoot,
  );
  for (const file of fileList.split('\0').filter((name) => name && existsSync(join(repositoryRoot, name))))
    cpSync(join(repositoryRoot, file), join(sourceDirectory, file));
  return sourceDirectory;
}

const PACKAGE_SOURCES = {
  async 'npm pack'(sourceDirectory) {
    symlinkSync(NODE_MODULES_DIRECTORY, join(sourceDirectory, 'node_modules'));
    await runSuccessfully('npm', ['pack'], sourceDirectory, NPM_ENV);
    return join(sourceDirectory, `${manifest.name}-${manifest.version}.tgz`);
  },
  async 'a git URL'(sourceDirectory) {
    for (const args of [['init'], ['add', '.'], ['commit', '-m', 'Copy']])
      await runSuccessfully(
        'git',
        ['-c', 'user.name=Test', '-c', 'user.email=test@example.com', ...args],
        sourceDirectory,
      );
    return `git+${pathToFileURL(sourceDirectory)}`;
  },
};

const APP_BODY = `
const app = new App({ outdir: process.argv[2] });
new Spillway(new Stack(app, 'Consumer'), 'Spillway', { cluster: 'prod', timeout: '20m' });
app.synth();
`;
const ESM_IMPORTS = "import { App, Stack } from 'aws-cdk-lib';\nimport { Spillway } from 'spillway';";
const COMMONJS_IMPORTS = "const { App, Stack } = require('aws-cdk-lib');\nconst { Spillway } = require('spillway');";

describe.each(Object.keys(PACKAGE_SOURCES))('installed from %s', (sourceName) => {
  const projectDirectory = createTempDirectory('project');
  const getInstalledPath = (...path) => join(projectDirectory, 'node_modules', ...path);
  const cliPath = getInstalledPath('.bin', 'spillway');

  beforeAll(async () => {
    writeFileSync(join(projectDirectory, 'package.json'), '{ "private": true }');
    await runSuccessfully(
      'npm',
      ['install', await PACKAGE_SOURCES[sourceName](await copyWorkingTree())],
      projectDirectory,
      NPM_ENV,
    );
  });

  test('the package includes its license and changelog, and depends on neither CDK nor a bundler', () => {
    expect(readdirSync(getInstalledPath()).filter((name) => !name.startsWith('.'))).toEqual(['spillway', 'zod']);
    expect(readdirSync(getInstalledPath('spillway'))).toEqual(expect.arrayContaining([...manifest.files, 'LICENSE']));
    expect(readFileSync(getInstalledPath('spillway', 'CHANGELOG.md'), 'utf8')).toContain(`## ${manifest.version}`);
  });

  test('the CLI drains a node', async () => {
    await env.addNodes('a', 'b');
    await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 2, b: 1 } }]);
    const checkInvariants = await env.watchInvariants('a');

    await runSuccessfully(cliPath, ['drain', 'a', '--kubeconfig', env.kubeconfig], projectDirectory);

    await checkInvariants();
    expect(await env.cluster.listPods({ node: 'a' })).toEqual([]);
  });

  test('the CLI prints its version, or the required Node.js version on an older runtime', async () => {
    expect(await runSuccessfully(getInstalledPath('.bin', 'kubectl-spillway'), ['--version'], projectDirectory)).toBe(
      `${manifest.version}\n`,
    );
    const oldVersionPreload = "data:text/javascript,Object.defineProperty(process.versions,'node',{value:'20.11.0'})";
    expect(
      await runCommand(process.execPath, ['--import', oldVersionPreload, cliPath, '--version'], { env: MINIMAL_ENV }),
    ).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(/^spillway: needs Node.js 26 or later.*\n$/),
    });
  });

  test('the construct synthesizes from ESM and CommonJS, and has types in both', async () => {
    for (const peer of Object.keys(manifest.peerDependencies))
      symlinkSync(join(NODE_MODULES_DIRECTORY, peer), getInstalledPath(peer));
    for (const [file, importStatements] of [
      ['app.mjs', ESM_IMPORTS],
      ['app.cjs', COMMONJS_IMPORTS],
    ]) {
      writeFileSync(join(projectDirectory, file), importStatements + APP_BODY);
      await runSuccessfully(process.execPath, [file, `${file}.out`], projectDirectory);
      const outputDirectory = join(projectDirectory, `${file}.out`);
      expect(readFileSync(join(outputDirectory, 'Consumer.template.json'), 'utf8')).toContain(
        'AWS::StepFunctions::StateMachine',
      );
      expect(
        readdirSync(outputDirectory).filter((name) => existsSync(join(outputDirectory, name, 'index.mjs'))),
      ).toHaveLength(2);
    }

    writeFileSync(join(projectDirectory, 'spillway.yaml'), 'clusters: [{ name: prod }]');
    await runSuccessfully(getInstalledPath('.bin', 'spillway-cdk'), [], projectDirectory, {
      ...MINIMAL_ENV,
      CDK_OUTDIR: 'config.out',
    });
    expect(existsSync(join(projectDirectory, 'config.out', 'Spillway-prod.template.json'))).toBe(true);

    // @ts-expect-error makes the check fail if the types resolve to `any`.
    const typedSource = `${ESM_IMPORTS}\nconst stack = new Stack(new App(), 'Consumer');
new Spillway(stack, 'Valid', { cluster: 'prod', timeout: '20m', batchSize: 5 });
// @ts-expect-error
new Spillway(stack, 'Invalid', { cluster: 'prod', batchSize: 'many' });`;
    const typedFiles = ['typed.mts', 'typed.cts'];
    for (const file of typedFiles) writeFileSync(join(projectDirectory, file), typedSource);
    await runSuccessfully(
      join(NODE_MODULES_DIRECTORY, '.bin', 'tsc'),
      ['--noEmit', '--strict', '--skipLibCheck', '--module', 'nodenext', ...typedFiles],
      projectDirectory,
    );
  });
});
