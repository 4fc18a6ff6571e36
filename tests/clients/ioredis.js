// ioredis with its default settings. Run it as: cluster exec -- node ioredis.js PROGRAM
const assert = require("node:assert/strict");
const { once } = require("node:events");
const Redis = require("ioredis");
const { useKeys, useTransaction, surviveAKill } = require("./common.js");

async function main() {
    const client = new Redis(process.env.REDIS_URL);
    const keys = await useKeys(client);
    assert.deepEqual((await client.scanStream().toArray()).flat().sort(), keys);
    const replies = await client.pipeline().flushall().set("a", "1").dbsize().exec();
    assert.deepEqual(replies, [[null, "OK"], [null, "OK"], [null, 1]]);
    await useTransaction(client);
    const listener = client.duplicate();
    await listener.subscribe("news");
    const heard = once(listener, "message");
    assert.equal(await client.publish("news", "hello"), 1);
    assert.deepEqual(await heard, ["news", "hello"]);
    await listener.quit();
    await surviveAKill(client);
    await client.quit();
    console.log("passed");
}

main();
