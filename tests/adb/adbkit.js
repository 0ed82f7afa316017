// `adbkit.js everyday|erase` uses a device through adbkit, whose sockets do not block.
const assert = require("node:assert");
const { once } = require("node:events");
const fs = require("node:fs");
const { pipeline } = require("node:stream/promises");
const { Adb } = require("../../target/node/node_modules/@devicefarmer/adbkit");

async function main(task) {
  const device = Adb.createClient().getDevice("emulator-5554");
  if (task === "erase") return device.clear("org.bank.app");
  const shell = async (command) => String(await Adb.util.readAll(await device.shell(command)));
  assert.equal(await shell("echo hello"), "hello\n");
  await shell("input tap 1 2");
  await once(await device.push("sent", "/sdcard/sent"), "end");
  await pipeline(await device.pull("/sdcard/sent"), fs.createWriteStream("back"));
  await device.forward("tcp:6100", "tcp:6101");
}

main(process.argv[2]).catch((error) => {
  console.error(error.message);
  process.exit(1);
});
