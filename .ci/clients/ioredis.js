// A whole cycle with ioredis. Usage: ioredis.js PORT [PASSWORD]
const assert = require("node:assert/strict");
const Redis = require("ioredis");

const connect = () =>
  new Redis({ host: "127.0.0.1", port: Number(process.argv[2]), password: process.argv[3] });

async function main() {
  const [client, worker] = [connect(), connect()];
  assert.equal(await client.call("Q.DECLARE", "js"), "OK");

  const payload = Buffer.from([0, 13, 10, 255]);
  const waiting = worker.callBuffer("Q.GET", "js", "BLOCK", 5000);
  const [id] = await client.call("Q.PUT", "js", payload, "PRIORITY", 7);
  const [[got, receipt, ...rest]] = await waiting;
  assert.deepEqual([got.toString(), ...rest], [id, 1, payload, null, []]);

  const step = await worker.multi().call("Q.ACK", "js", receipt).call("Q.PUT", "js", "0").exec();
  assert.deepEqual([step[0], step[1][1][1]], [[null, 1], 0]);

  const numbers = Array.from({ length: 1000 }, (_, number) => String(number));
  await Promise.all(numbers.slice(1).map((number) => client.call("Q.PUT", "js", number)));
  const leases = await worker.call("Q.GET", "js", "COUNT", 1000);
  assert.deepEqual(leases.map((lease) => lease[3]), numbers);
  assert.equal(await worker.call("Q.ACK", "js", ...leases.map((lease) => lease[1])), 1000);

  assert.equal(await client.call("Q.DROP", "js"), 0);
  await assert.rejects(client.call("Q.GET", "js"), /NOQUEUE/);
  await Promise.all([client.quit(), worker.quit()]);
  console.log(`ioredis ${require("ioredis/package.json").version}: ok`);
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
