// Usage: node -e "$(cat graphile.js)" SCHEMA CONSUMERS BATCH JOBS
// Has graphile-worker work off a backlog in the database at DATABASE_URL, and prints its jobs a second.

const { EventEmitter } = require("node:events");
const { setTimeout: sleep } = require("node:timers/promises");
const { Logger, makeWorkerUtils, run } = require("graphile-worker");

const [, schema = "", ...numbers] = process.argv;
const [consumers = 1, batch = 1, jobs = 1] = numbers.map(Number);
const payload = "x".repeat(128);

/** @returns {Promise<void>} */
async function main() {
  const shared = { schema, logger: new Logger(() => () => {}) };
  const utils = await makeWorkerUtils(shared);
  await utils.migrate();
  for (let sent = 0; sent < jobs; sent += 1000) {
    await utils.addJobs(Array.from({ length: Math.min(1000, jobs - sent) }, () => ({ identifier: "job", payload: { payload } })));
  }

  // Its start-up is left out: the time runs from the first job.
  let [start, handled] = [0, 0];
  const progress = new EventEmitter();
  const allHandled = EventEmitter.once(progress, "done");
  /** @returns {void} */
  const job = () => {
    start ||= performance.now();
    if (++handled === jobs) progress.emit("done");
  };
  const batching = { localQueue: { size: consumers * batch }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };
  // One of its connections only listens.
  const worker = { concurrentJobs: consumers, maxPoolSize: consumers + 1, ...(batch > 1 ? batching : {}) };
  const runner = await run({ ...shared, taskList: { job }, preset: { worker } });
  await allHandled;
  while ((await utils.withPgClient((client) => client.query(`SELECT FROM ${schema}._private_jobs LIMIT 1`))).rowCount) await sleep(1);
  console.log((jobs * 1000) / (performance.now() - start));
  await runner.stop();
  await utils.release();
}

main();
