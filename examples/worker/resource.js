// What the lock protects: one value, over HTTP. It refuses any fence below the highest it has seen.
const http = require("node:http");
const { text } = require("node:stream/consumers");

function createResource(value) {
    let highest = 0;
    return http.createServer(async (request, response) => {
        const body = await text(request).catch(() => null);
        const fence = Number(request.headers.fence);
        // Nothing is awaited from here on, so the check and the write are one step.
        if (body === null || !Number.isSafeInteger(fence)) {
            response.writeHead(400).end("send a whole request, with a fence header");
        } else if (fence < highest) {
            response.writeHead(409).end(`fence ${fence} is below ${highest}`);
        } else {
            // Reads count too, or an old holder could write between a new one's read and write.
            highest = fence;
            value = request.method === "PUT" ? body : value;
            response.end(value);
        }
    });
}

module.exports = { createResource };
