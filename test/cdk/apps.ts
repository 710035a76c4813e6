// Synthesizes sample CDK apps that use the built construct, each into a subdirectory of CDK_OUTDIR.
// It runs as a child process, which has no access to the developer's credentials.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { App, Duration, Stack } from 'aws-cdk-lib';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as eks from 'aws-cdk-lib/aws-eks';
import * as eksV2 from 'aws-cdk-lib/aws-eks-v2';
import * as iam from 'aws-cdk-lib/aws-iam';
import { LayerVersion } from 'aws-cdk-lib/aws-lambda';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { AwsSolutionsChecks } from 'cdk-nag';
import { Spillway } from '../../dist/index.js';

const addSpillway = (stack, props?) => new Spillway(stack, 'Spillway', { cluster: 'demo', ...props });
const importKubectlLayer = (stack) =>
  LayerVersion.fromLayerVersionArn(stack, 'Kubectl', 'arn:aws:lambda:us-east-1:111122223333:layer:k:1');
const importNetwork = (stack) => ({
  vpc: ec2.Vpc.fromVpcAttributes(stack, 'Vpc', {
    vpcId: 'vpc-0a1b2c3d',
    availabilityZones: ['us-east-1a'],
    isolatedSubnetIds: ['subnet-0a1b2c3d'],
    isolatedSubnetRouteTableIds: ['rtb-0a1b2c3d'],
  }),
  clusterSecurityGroup: ec2.SecurityGroup.fromSecurityGroupId(stack, 'ApiServer', 'sg-0a1b2c3d'),
});

function addProtectedWorkers(stack, cluster) {
  const workers = cluster.addAutoScalingGroupCapacity('Workers', { instanceType: new ec2.InstanceType('m7i.large') });
  addSpillway(stack, { cluster }).protect(workers);
}
const createEksV1Cluster = (stack, props?) =>
  new eks.Cluster(stack, 'Eks', {
    version: eks.KubernetesVersion.V1_32,
    kubectlLayer: importKubectlLayer(stack),
    defaultCapacity: 0,
    ...props,
  });
const createEksV2Cluster = (stack, props?) =>
  new eksV2.Cluster(stack, 'Eks', {
    version: eksV2.KubernetesVersion.V1_32,
    defaultCapacityType: eksV2.DefaultCapacityType.NODEGROUP,
    defaultCapacity: 0,
    ...props,
  });
const kubectlRoleArn = 'arn:aws:iam::111122223333:role/kubectl';
const serviceToken = 'arn:aws:lambda:us-east-1:111122223333:function:kubectl';

const REGIONS_BY_APP = { 'aws-cn': 'cn-north-1', 'aws-us-gov': 'us-gov-west-1' };
const STACK_BUILDERS = {
  default: addSpillway,
  private: (stack) => addSpillway(stack, importNetwork(stack)),
  secret: (stack) => addSpillway(stack, { kubeconfigSecret: Secret.fromSecretNameV2(stack, 'Secret', 'kubeconfig') }),
  boundary: (stack) =>
    addSpillway(stack, { permissionsBoundary: iam.ManagedPolicy.fromManagedPolicyName(stack, 'Boundary', 'Limit') }),
  'aws-cn': addSpillway,
  'aws-us-gov': addSpillway,

  'v1-created': (stack) => addProtectedWorkers(stack, createEksV1Cluster(stack)),
  'v1-private': (stack) =>
    addProtectedWorkers(
      stack,
      createEksV1Cluster(stack, {
        endpointAccess: eks.EndpointAccess.PRIVATE,
        authenticationMode: eks.AuthenticationMode.API_AND_CONFIG_MAP,
      }),
    ),
  'v1-imported': (stack) =>
    addSpillway(stack, { cluster: eks.Cluster.fromClusterAttributes(stack, 'Eks', { clusterName: 'demo' }) }),
  'v1-imported-kubectl': (stack) =>
    addSpillway(stack, {
      cluster: eks.Cluster.fromClusterAttributes(stack, 'Eks', {
        clusterName: 'demo',
        kubectlRoleArn,
        kubectlLayer: importKubectlLayer(stack),
      }),
    }),
  'v2-created': (stack) => addProtectedWorkers(stack, createEksV2Cluster(stack)),
  'v2-private-kubectl': (stack) =>
    addProtectedWorkers(
      stack,
      createEksV2Cluster(stack, {
        endpointAccess: eksV2.EndpointAccess.PRIVATE,
        kubectlProviderOptions: { kubectlLayer: importKubectlLayer(stack) },
      }),
    ),
  'v2-imported': (stack) =>
    addSpillway(stack, { cluster: eksV2.Cluster.fromClusterAttributes(stack, 'Eks', { clusterName: 'demo' }) }),
  'v2-imported-kubectl'(stack) {
    const role = iam.Role.fromRoleArn(stack, 'KubectlRole', kubectlRoleArn);
    const kubectlProvider = eksV2.KubectlProvider.fromKubectlProviderAttributes(stack, 'Provider', {
      serviceToken,
      role,
    });
    addSpillway(stack, {
      cluster: eksV2.Cluster.fromClusterAttributes(stack, 'Eks', { clusterName: 'demo', kubectlProvider }),
    });
  },

  'public-api'(stack) {
    const spillway = addSpillway(stack, { ...importNetwork(stack), timeout: Duration.minutes(45) });
    spillway.connections.allowTo(
      ec2.SecurityGroup.fromSecurityGroupId(stack, 'Proxy', 'sg-0ffffff0'),
      ec2.Port.tcp(3128),
    );
    for (const name of ['Drains', 'Duration', 'Blocked', 'Forced', 'Failed', 'Unhealthy'])
      spillway[`metric${name}`]().createAlarm(stack, `Custom${name}`, { threshold: 2, evaluationPeriods: 1 });
  },
  'no-vpc': (stack) => addSpillway(stack).connections,
  'unknown-prop': (stack) => addSpillway(stack, { timeOut: '5m' }),
  'invalid-override': (stack) => addSpillway(stack, { overrides: { gpu: { timeout: Duration.days(2) } } }),
};

// `cdk init` enables this feature flag.
const context = { '@aws-cdk/aws-autoscaling:generateLaunchTemplateInsteadOfLaunchConfig': true };
const results = {};
for (const [name, populateStack] of Object.entries(STACK_BUILDERS)) {
  const app = new App({ outdir: join(process.env.CDK_OUTDIR, name), context });
  try {
    populateStack(new Stack(app, 'Demo', { env: { region: REGIONS_BY_APP[name] } }));
    const { template, templateFullPath: templatePath } = app.synth().getStackByName('Demo');
    const { violations } = new AwsSolutionsChecks(app).validateScope(app);
    const nagViolations = violations.flatMap(({ ruleName, violatingResources }) =>
      violatingResources.map(({ constructPath }) => `${ruleName} ${constructPath}`),
    );
    results[name] = { template, templatePath, nagViolations };
  } catch (error) {
    results[name] = { error: error.message };
  }
}
writeFileSync(join(process.env.CDK_OUTDIR, 'results.json'), JSON.stringify(results));
