import { checkApproval } from '../drain/tasks/check-approval.ts';
import { checkDeadline } from '../drain/tasks/check-deadline.ts';
import { completeLifecycleAction } from '../drain/tasks/complete-lifecycle-action.ts';
import { resolveRequest } from '../drain/tasks/resolve-request.ts';
import { runNodeAction } from '../drain/tasks/run-node-action.ts';
import { describeGroup } from '../rollout/tasks/describe-group.ts';
import { parseRequest } from '../rollout/tasks/parse-request.ts';
import { reportResult } from '../rollout/tasks/report-result.ts';
import { runPreflightChecks } from '../rollout/tasks/run-preflight-checks.ts';
import { scaleGroupToZero } from '../rollout/tasks/scale-group-to-zero.ts';
import { selectNextNodes } from '../rollout/tasks/select-next-nodes.ts';
import { suspendScaling } from '../rollout/tasks/suspend-scaling.ts';

/** The state machines' tasks that never call Kubernetes. */
export const CONTROL_TASKS = {
  ResolveRequest: resolveRequest,
  CheckApproval: checkApproval,
  CheckDeadline: checkDeadline,
  RunNodeAction: runNodeAction,
  CompleteLifecycleAction: completeLifecycleAction,
  ParseRequest: parseRequest,
  DescribeGroup: describeGroup,
  RunPreflightChecks: runPreflightChecks,
  SuspendScaling: suspendScaling,
  SelectNextNodes: selectNextNodes,
  ScaleGroupToZero: scaleGroupToZero,
  ReportResult: reportResult,
};
