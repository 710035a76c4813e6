// The simulated account and Region. The account ID is moto's default.
export const account = '123456789012';
export const region = 'us-east-1';
export const zones = ['a', 'b', 'c'].map((letter) => region + letter);

export const formatArn = (service, resource) =>
  `arn:aws:${service}:${service === 'iam' ? '' : region}:${account}:${resource}`;
