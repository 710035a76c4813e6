import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import validateAsl from 'asl-validator';
import { beforeAll, expect, test } from 'vitest';
import { resolveTemplate } from '../testenv/aws/template.ts';
import { createTempDirectory } from '../testenv/processes.ts';
import { listResourceProperties, runApp, runCfnLint } from './templates.ts';

let apps;
beforeAll(async () => {
  const outputDirectory = await runApp(join(import.meta.dirname, 'apps.ts'));
  apps = JSON.parse(readFileSync(join(outputDirectory, 'results.json'), 'utf8'));
});

function getTemplate(name) {
  expect(apps[name].error).toBeUndefined();
  return apps[name].template;
}
const listSpillwayResources = (name) =>
  Object.entries(getTemplate(name).Resources).filter(([id]) => id.startsWith('Spillway'));
const listVpcFunctions = (name) =>
  listSpillwayResources(name)
    .filter(([, { Properties }]) => Properties?.VpcConfig)
    .map(([id]) => id.replace(/Handler.*/, ''));

test.each(['default', 'private', 'secret', 'boundary', 'aws-cn', 'aws-us-gov'])('the %s app passes cdk-nag', (name) => {
  expect(apps[name]).toMatchObject({ nagViolations: [] });
});

test('cdk-nag reports violations in resources outside the construct', () => {
  expect(apps['v1-created'].nagViolations).toContainEqual(expect.stringContaining(' Demo/Eks/'));
});

test.each([
  ['us-east-1', ['default', 'private', 'secret', 'boundary']],
  ['cn-north-1', ['aws-cn']],
  ['us-gov-west-1', ['aws-us-gov']],
])('in %s, the apps %j pass cfn-lint', async (region, appNames) => {
  expect(
    await runCfnLint(
      appNames.map((name) => apps[name].templatePath),
      region,
    ),
  ).toEqual([]);
});

test('both functions use the nodejs26.x runtime', () => {
  const functions = listResourceProperties(getTemplate('default'), 'AWS::Lambda::Function');
  expect(functions.map(({ Runtime }) => Runtime)).toEqual(['nodejs26.x', 'nodejs26.x']);
});

test('cfn-lint still rejects an unknown runtime with the schema override', async () => {
  const templatePath = join(createTempDirectory('template'), 'template.json');
  writeFileSync(templatePath, JSON.stringify(getTemplate('default')).replaceAll('nodejs26.x', 'nodejs25.x'));
  expect(await runCfnLint([templatePath])).toEqual(
    Array(2).fill(expect.stringMatching(/^E3030 .*Runtime: 'nodejs25\.x'/)),
  );
});

test.each(['aws-cn', 'aws-us-gov'])('the %s template has no ARN or URL suffix of the aws partition', (name) => {
  expect(JSON.stringify(getTemplate(name))).not.toMatch(/arn:aws:|"urlSuffix\\":\\"amazonaws/);
});

test('all resolved state machine definitions are valid ASL', () => {
  const stateMachines = resolveTemplate(getTemplate('default'), 'Demo').resources.filter(({ type }) =>
    type.endsWith('StateMachine'),
  );
  expect(stateMachines.map(({ properties }) => validateAsl(JSON.parse(properties.DefinitionString)).errors)).toEqual([
    [],
    [],
    [],
  ]);
});

test('logical IDs and physical names are stable, because replacing a resource would abort running drains', () => {
  const identifiers = listSpillwayResources('default')
    .filter(([, { Type }]) => Type !== 'AWS::Lambda::Permission')
    .map(([id, { Properties }]) => `${id} ${Properties?.StateMachineName ?? Properties?.AlarmName ?? ''}`.trim());
  expect(identifiers).toMatchInlineSnapshot(`
    [
      "SpillwayClusterLogs004B559D",
      "SpillwayClusterRoleF307D636",
      "SpillwayClusterRoleDefaultPolicy4E3FC286",
      "SpillwayClusterHandler7862F176",
      "SpillwayAccessEntryF2EAB3F0",
      "SpillwayAlarmsC2606291",
      "SpillwayAlarmsPolicy79DA7050",
      "SpillwayControlLogs73A9ABDB",
      "SpillwayControlRole33B15620",
      "SpillwayControlRoleDefaultPolicy4765A678",
      "SpillwayControlHandler546FAD64",
      "SpillwayControlInvokeSelf430BE0F7",
      "SpillwayRecoveryMachineRole2CF6CE6B",
      "SpillwayRecoveryMachineRoleDefaultPolicy230A9A8C",
      "SpillwayRecoveryMachineBFA74DAF Demo-98a8a75a-recovery",
      "SpillwayDrainMachineRole6389DFF8",
      "SpillwayDrainMachineRoleDefaultPolicyE4182045",
      "SpillwayDrainMachineE954E193 Demo-98a8a75a-drain",
      "SpillwayRolloutMachineRoleF18FBAD8",
      "SpillwayRolloutMachineRoleDefaultPolicyCC1921E3",
      "SpillwayRolloutMachine73126F3F Demo-98a8a75a-rollout",
      "SpillwayBlockedAlarmD05AE4D3 Demo-98a8a75a-blocked",
      "SpillwayForcedAlarmBEB0B542 Demo-98a8a75a-forced",
      "SpillwayFailedAlarm6496D063 Demo-98a8a75a-failed",
      "SpillwayUnhealthyAlarm6B86BC20 Demo-98a8a75a-unhealthy",
      "SpillwayRefreshAtRiskAlarm32D31C3B Demo-98a8a75a-refresh-at-risk",
      "SpillwayHookRule35AC4FD1",
      "SpillwayNoticeRuleFC0DFD2C",
      "SpillwayStateRule91915B58",
      "SpillwayRefreshRuleA387B2C1",
      "SpillwayMaintenanceRule45F16CB5",
      "SpillwayAbortRule3550B2DF",
      "SpillwayHealthRuleEA91C17C",
      "SpillwaySweepRule2EDC55B5",
      "SpillwayInstallation9BED9292",
      "SpillwayResultsQueryB6ABF9C1",
      "SpillwayBlockersQuery9D204D54",
      "SpillwayErrorsQuery97C5A098",
      "SpillwayDashboard7749B2BF",
    ]
  `);
});

test('a private endpoint puts only the cluster function in the VPC, and allows its ingress to the API server', () => {
  expect(listVpcFunctions('private')).toEqual(['SpillwayCluster']);
  expect(listResourceProperties(getTemplate('private'), 'AWS::EC2::SecurityGroupIngress')).toMatchObject([
    { GroupId: 'sg-0a1b2c3d', FromPort: 443, ToPort: 443 },
  ]);
});

test('the permissions boundary is attached to every role', () => {
  const roles = listResourceProperties(getTemplate('boundary'), 'AWS::IAM::Role');
  expect(roles.map((role) => JSON.stringify(role.PermissionsBoundary))).toEqual(
    Array(5).fill(expect.stringContaining('policy/Limit')),
  );
});

test.each([
  ['v1-created', { hasAccessEntry: false, appliesRbac: true, usesVpc: true }],
  ['v1-private', { hasAccessEntry: true, appliesRbac: true, usesVpc: true }],
  ['v1-imported', { hasAccessEntry: true, appliesRbac: false, usesVpc: false }],
  ['v1-imported-kubectl', { hasAccessEntry: true, appliesRbac: true, usesVpc: false }],
  ['v2-created', { hasAccessEntry: true, appliesRbac: false, usesVpc: false }],
  ['v2-private-kubectl', { hasAccessEntry: true, appliesRbac: true, usesVpc: true }],
  ['v2-imported', { hasAccessEntry: true, appliesRbac: false, usesVpc: false }],
  ['v2-imported-kubectl', { hasAccessEntry: true, appliesRbac: true, usesVpc: false }],
])('cluster access for the %s app is configured as %j', (name, expected) => {
  const template = getTemplate(name);
  const manifests = JSON.stringify(listResourceProperties(template, 'Custom::AWSCDK-EKS-KubernetesResource'));
  expect({
    hasAccessEntry: listSpillwayResources(name).some(([, { Type }]) => Type === 'AWS::EKS::AccessEntry'),
    appliesRbac: manifests.includes('ValidatingAdmissionPolicy'),
    usesVpc: listVpcFunctions(name).length > 0,
  }).toEqual(expected);
  expect(manifests.includes('SpillwayClusterRole'), 'the aws-auth mapping').toBe(!expected.hasAccessEntry);
  expect(Object.keys(template.Outputs).some((key) => key.includes('RbacCommand'))).toBe(!expected.appliesRbac);
  expect(apps[name].nagViolations.filter((violation) => violation.includes(' Demo/Spillway/'))).toEqual([]);
});

test('protect() tags the Auto Scaling group and makes it depend on Spillway, with no dependency cycle', async () => {
  const appNames = ['v1-created', 'v1-private', 'v2-created', 'v2-private-kubectl'];
  for (const name of appNames) {
    const group = Object.values(getTemplate(name).Resources).find(({ Type }) => Type.endsWith('::AutoScalingGroup'));
    expect(group.DependsOn).toContainEqual(expect.stringMatching(/^SpillwayInstallation/));
    expect(group.Properties.Tags).toContainEqual({
      Key: 'spillway/cluster',
      Value: expect.anything(),
      PropagateAtLaunch: true,
    });
    const launchTemplates = listResourceProperties(getTemplate(name), 'AWS::EC2::LaunchTemplate');
    expect(launchTemplates.map((properties) => JSON.stringify(properties).includes('spillway/'))).toEqual([false]);
  }
  const findings = await runCfnLint(appNames.map((name) => apps[name].templatePath));
  expect(findings.filter((finding) => /^E3004|Resources\.Spillway/.test(finding))).toEqual([]);
});

test('the IAM condition includes the kubernetes.io/cluster tag of a cluster in the same app', () => {
  const resources = listSpillwayResources('v2-created');
  const [id, { Properties }] = resources.find(([, { Type }]) => Type === 'Custom::AWSCDKCfnJson');
  expect(JSON.stringify(Properties.Value)).toMatch(/aws:ResourceTag\/kubernetes.io\/cluster\/",\{"Ref":"Eks/);
  const [, policy] = resources.find(([name]) => name.startsWith('SpillwayControlRoleDefaultPolicy'));
  expect(policy.Properties.PolicyDocument.Statement).toContainEqual(
    expect.objectContaining({
      Action: expect.arrayContaining(['autoscaling:DeleteLifecycleHook']),
      Condition: { StringLike: { 'Fn::GetAtt': [id, 'Value'] } },
    }),
  );
});

test('the unhealthy alarm depends on the installation custom resource', () => {
  const [, alarm] = listSpillwayResources('default').find(([id]) => id.includes('UnhealthyAlarm'));
  expect(alarm.DependsOn).toEqual([expect.stringMatching(/^SpillwayInstallation/)]);
});

test('cluster access is deleted after the installation custom resource, which waits for running drains', () => {
  const getInstallationDependencies = (name) =>
    listSpillwayResources(name)
      .find(([id]) => id.includes('Installation'))[1]
      .DependsOn.join(' ');
  for (const pattern of [/AwsAuth/, /manifestSpillwayAccess/, /ClusterSecurityGroupfrom/])
    expect(getInstallationDependencies('v1-created')).toMatch(pattern);
  expect(getInstallationDependencies('private')).toMatch(/ApiServerfrom.*SpillwayAccessEntry/);
});

test('connections, metric methods and Duration props are rendered in the template', () => {
  const template = getTemplate('public-api');
  expect(listResourceProperties(template, 'AWS::EC2::SecurityGroupIngress')).toContainEqual(
    expect.objectContaining({ GroupId: 'sg-0ffffff0', FromPort: 3128 }),
  );
  const customAlarms = listResourceProperties(template, 'AWS::CloudWatch::Alarm').filter(
    ({ Threshold }) => Threshold === 2,
  );
  expect(customAlarms.map(({ MetricName }) => MetricName)).toEqual([
    'Drains',
    'DrainSeconds',
    'Blocked',
    'Forced',
    'Failed',
    'Unhealthy',
  ]);
  for (const { Dimensions } of customAlarms) expect(Dimensions).toContainEqual({ Name: 'cluster', Value: 'demo' });
  expect(JSON.stringify(listResourceProperties(template, 'AWS::Lambda::Function'))).toContain('2700s');
});

test.each([
  ['no-vpc', 'Spillway has no connections outside a VPC. Fix: pass the vpc prop'],
  ['unknown-prop', 'timeOut: unknown option. Fix: did you mean timeout?'],
  ['invalid-override', 'overrides.gpu.timeout: 172800s is not between 1s and 24h. Fix: correct that value'],
])('the %s app fails at synthesis with the cause and a fix', (name, error) => {
  expect(apps[name]).toEqual({ error });
});
