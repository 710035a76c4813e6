import { InvalidInputError } from '../api/errors.ts';
import type { RolloutRequest } from '../api/options.ts';
import { parseResumeToken } from '../api/resume-token.ts';
import { ACTIONS } from '../drain/actions.ts';
import { requestProblems } from '../messages/problems/rollout.ts';

/** Throws if the request's options contradict each other. */
export function validateRequest(request: RolloutRequest): void {
  const { action = 'drain', nodes, selector, group, dryRun, resume, podSelector } = request;
  const { retiresGroup, changesInstance } = ACTIONS[action];
  const targetKindCount = [nodes, selector, group].filter((kind) => kind !== undefined).length;
  if (targetKindCount > 1) throw new InvalidInputError(requestProblems.MultipleTargetKinds());
  if (retiresGroup && !group) throw new InvalidInputError(requestProblems.GroupRequired(action));
  if (targetKindCount === 0 && !dryRun) throw new InvalidInputError(requestProblems.NoTargets());
  if (podSelector && changesInstance) throw new InvalidInputError(requestProblems.PodSelectorNotAllowed(action));
  if (resume !== undefined && retiresGroup) throw new InvalidInputError(requestProblems.ResumeNotAllowed(action));
  if (resume !== undefined) parseResumeToken(resume);
}
