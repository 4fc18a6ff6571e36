// A worker that changes a shared value under a fenced lock. `client` is from npm's redis, and is
// this worker's alone, since a LOCK that waits holds up its connection.

class StaleFence extends Error {}

async function withLock(client, name, leaseMs, task) {
    const send = (...words) => client.sendCommand(words.map(String));
    let fence;
    // A lease counts from when it was asked for, and LOCK may have waited. So renew before use.
    do {
        fence = await send("LOCK", name, leaseMs);
    } while (!(await send("RENEW", name, fence, leaseMs)));
    try {
        return await task(fence);
    } finally {
        // If this fails, the lock is free when the lease ends.
        await send("UNLOCK", name, fence).catch(() => {});
    }
}

async function request(url, fence, options) {
    const response = await fetch(url, { ...options, headers: { fence } });
    const text = await response.text();
    if (!response.ok) {
        throw response.status === 409 ? new StaleFence(text) : new Error(text);
    }
    return text;
}

// Replaces the value at `url` with `await change(value)`. If that outlasts the lease and another
// worker has been there since, it throws StaleFence and has changed nothing.
function update(client, url, change, leaseMs = 5000) {
    return withLock(client, url, leaseMs, async (fence) => {
        const body = await change(await request(url, fence, { method: "GET" }));
        return request(url, fence, { method: "PUT", body });
    });
}

module.exports = { update, StaleFence };
