// BullMQ's side of the drain benchmark, with its default settings.
//   peer.js fill JOBS CHUNK    fills a paused queue, and prints the seconds that it took
//   peer.js work CONCURRENCY   resumes it on SIGUSR2, and prints its count of runs on SIGTERM
const { Queue, Worker } = require("bullmq");

const url = new URL(process.env.REDIS_URL);
const connection = {
  host: url.hostname,
  port: Number(url.port),
  password: decodeURIComponent(url.password),
};
const queue = new Queue("bench", { connection });

async function fill(jobs, chunk) {
  await queue.pause();
  const began = performance.now();
  for (let first = 0; first < jobs; first += chunk) {
    const length = Math.min(chunk, jobs - first);
    await queue.addBulk(Array.from({ length }, (_, n) => ({ name: "noop", data: { i: first + n } })));
  }
  console.log("filled", (performance.now() - began) / 1000);
  await queue.close();
}

async function work(concurrency) {
  let ran = 0;
  const worker = new Worker("bench", async () => void ran++, { connection, concurrency });
  await worker.waitUntilReady();
  process.on("SIGUSR2", () => queue.resume());
  process.on("SIGTERM", () => process.stdout.write(`ran ${ran}\n`, () => process.exit()));
  console.log("ready");
}

const [command, ...numbers] = process.argv.slice(2);
({ fill, work })[command](...numbers.map(Number));
