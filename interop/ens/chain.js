// ENS's own registry, .eth registrar and public resolver on an in-memory EVM, behind JSON-RPC.
// Prints its loopback URL, and stops when its standard input closes.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

import { getCoderByCoinName } from "@ensdomains/address-encoder";
import { createEVM } from "@ethereumjs/evm";
import { createAddressFromString, createZeroAddress } from "@ethereumjs/util";
import { Interface, ZeroHash, getBytes, hexlify, id, namehash, toQuantity } from "ethers";

const REGISTRY = "0x00000000000C2E074eC69A0dFb2997BA6C7d2e1e";
const OWNER = "0x1111111111111111111111111111111111111111";
const GAS = 30_000_000n;

const evm = await createEVM();
let now = BigInt(Math.floor(Date.now() / 1000));

/**
 * @param {string | undefined} to Without it, `data` is deployed.
 * @param {string} data
 */
async function run(to, data) {
  const header = {
    number: 1n,
    timestamp: now,
    coinbase: createZeroAddress(),
    difficulty: 0n,
    prevRandao: new Uint8Array(32),
    gasLimit: GAS,
    getBlobGasPrice: () => undefined,
  };
  const { createdAddress, execResult } = await evm.runCall({
    caller: createAddressFromString(OWNER),
    to: to === undefined ? undefined : createAddressFromString(to),
    data: getBytes(data),
    gasLimit: GAS,
    block: { header },
  });
  if (execResult.exceptionError) throw new Error("execution reverted");
  return { created: String(createdAddress), returned: hexlify(execResult.returnValue) };
}

/** @param {string} path */
function artifact(path) {
  const file = import.meta.resolve(`@ensdomains/ens-archived-contracts/abis/${path}.json`);
  const { abi, bytecode } = JSON.parse(readFileSync(new URL(file), "utf8"));
  return { abi: new Interface(abi), bytecode: String(bytecode) };
}

/**
 * @param {Interface} abi
 * @param {string} address
 */
function contract(abi, address) {
  /** @type {(method: string, ...args: unknown[]) => Promise<unknown>} */
  const send = (method, ...args) => run(address, abi.encodeFunctionData(method, args));
  return { address, send };
}

/**
 * @param {string} path
 * @param {unknown[]} args
 */
async function deploy(path, ...args) {
  const { abi, bytecode } = artifact(path);
  const { created } = await run(undefined, bytecode + abi.encodeDeploy(args).slice(2));
  return contract(abi, created);
}

/** Runs the registry's constructor at its mainnet address, so that clients need no override. */
async function deployRegistry() {
  const { abi, bytecode } = artifact("ens/ENSRegistry");
  const address = createAddressFromString(REGISTRY);
  await evm.stateManager.putCode(address, getBytes(bytecode));
  const { returned } = await run(REGISTRY, "0x");
  await evm.stateManager.putCode(address, getBytes(returned));
  return contract(abi, REGISTRY);
}

const registry = await deployRegistry();
const resolver = await deploy("resolver/PublicResolver", REGISTRY);
const registrar = await deploy(
  "ethregistrar-202/BaseRegistrarImplementation",
  REGISTRY,
  namehash("eth"),
);
await registry.send("setSubnodeOwner", ZeroHash, id("eth"), registrar.address);
await registrar.send("addController", OWNER);

/** @type {Record<string, (...params: any[]) => Promise<unknown>>} */
const methods = {
  eth_chainId: async () => "0x1",
  eth_getBlockByNumber: async () => ({ number: "0x1", timestamp: toQuantity(now) }),
  eth_call: async ({ to, data }) => (await run(to, data)).returned,

  ens_register: (label, seconds) => registrar.send("register", id(label), OWNER, seconds),
  ens_createSubname: (label, parent) =>
    registry.send("setSubnodeOwner", namehash(parent), id(label), OWNER),
  ens_setResolver: (name) => registry.send("setResolver", namehash(name), resolver.address),
  ens_setText: (name, key, value) => resolver.send("setText", namehash(name), key, value),
  ens_setStellarAddress: (name, address) => {
    const { coinType, decode } = getCoderByCoinName("xlm");
    const method = "setAddr(bytes32,uint256,bytes)";
    return resolver.send(method, namehash(name), coinType, decode(address));
  },
  evm_increaseTime: async (seconds) => toQuantity((now += BigInt(seconds))),
};

/** The EVM runs one call at a time. @type {Promise<unknown>} */
let turn = Promise.resolve();

const server = createServer(async (request, response) => {
  const call = /** @type {{id: number, method: string, params: unknown[]}} */ (await json(request));
  const outcome = turn
    .then(() => methods[call.method](...call.params))
    .then(
      (result) => ({ result }),
      (error) => ({ error: { code: 3, message: String(error) } }),
    );
  turn = outcome;
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify({ jsonrpc: "2.0", id: call.id, ...(await outcome) }));
});
server.listen(0, "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.log(`http://127.0.0.1:${port}`);
});
process.stdin.on("end", () => process.exit()).resume();
