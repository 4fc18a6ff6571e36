// Needs npm's redis. Run it as: ringside exec -- node worker.test.js
const assert = require("node:assert/strict");
const { once } = require("node:events");
const { test } = require("node:test");
const { createClient } = require("redis");
const { createResource } = require("./resource.js");
const { update, StaleFence } = require("./worker.js");

async function connect(t) {
    const client = await createClient({ url: process.env.REDIS_URL }).connect();
    t.after(() => client.close());
    return client;
}

async function serve(t, value) {
    const server = createResource(value).listen(0, "127.0.0.1");
    await once(server, "listening");
    t.after(() => server.close().closeAllConnections());
    return `http://127.0.0.1:${server.address().port}/`;
}

test("workers that take turns lose no update", async (t) => {
    const url = await serve(t, "");
    const clients = await Promise.all([connect(t), connect(t), connect(t)]);
    await Promise.all(clients.map((client) => update(client, url, (value) => value + "x", 60000)));
    assert.equal(await update(clients[0], url, (value) => value), "xxx");
});

test("a worker that stalls past its lease is refused", async (t) => {
    const url = await serve(t, "first");
    const [slow, quick] = await Promise.all([connect(t), connect(t)]);
    let takeover;
    // The slow worker wakes at the worst moment: after the next holder's read, before its write.
    const stall = () =>
        new Promise((wake) => {
            takeover = update(quick, url, async (value) => {
                wake("stale");
                await Promise.allSettled([stalled]);
                return `${value}, second`;
            });
        });
    const stalled = update(slow, url, stall, 300);
    await assert.rejects(stalled, StaleFence);
    assert.equal(await takeover, "first, second");
});
