/** Runs tasks one at a time, in the order given. */
export class Queue {
  private last: Promise<unknown> = Promise.resolve();

  run<T>(task: () => Promise<T>): Promise<T> {
    const result = this.last.then(task);
    this.last = result.catch(() => {}); // The task's own caller gets the error.
    return result;
  }
}
