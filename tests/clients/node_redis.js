// npm's redis with its default settings. Run it as: cluster exec -- node node_redis.js PROGRAM
const assert = require("node:assert/strict");
const { createClient } = require("redis");
const { useKeys, useTransaction, surviveAKill } = require("./common.js");

async function main() {
    const client = await createClient({ url: process.env.REDIS_URL }).connect();
    const keys = await useKeys(client);
    const scanned = [];
    for await (const page of client.scanIterator()) {
        scanned.push(...page);
    }
    assert.deepEqual(scanned.sort(), keys);
    const replies = await client.multi().flushAll().set("a", "1").dbSize().execAsPipeline();
    assert.deepEqual(replies, ["OK", "OK", 1]);
    await useTransaction(client);
    const listener = await client.duplicate().connect();
    let hear;
    const heard = new Promise((resolve) => (hear = resolve));
    await listener.subscribe("news", hear);
    assert.equal(await client.publish("news", "hello"), 1);
    assert.equal(await heard, "hello");
    await listener.close();
    // It reports a lost connection as an error event, which ends the process unless it is heard.
    client.on("error", () => {});
    await surviveAKill(client);
    await client.close();
    console.log("passed");
}

main();
