/** Collects the earliest future times at which a decision changes although the cluster does not. */
export class DecisionTimers {
  nextChangeAt = Infinity;
  nextRequiredAt = Infinity;
  readonly #now: number;

  constructor(now: number) {
    this.#now = now;
  }

  /** Adds a time that only a running pass waits for. */
  add(timestamp = Infinity): void {
    if (timestamp > this.#now) this.nextChangeAt = Math.min(this.nextChangeAt, timestamp);
  }

  /** Adds a time that also limits a Wait state. */
  addRequired(timestamp = Infinity): void {
    this.add(timestamp);
    if (timestamp > this.#now) this.nextRequiredAt = Math.min(this.nextRequiredAt, timestamp);
  }
}
