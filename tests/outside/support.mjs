// What the tests share: funded accounts, and a scratch folder and child processes that end with the file.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import { toHex } from "viem";
import { mnemonicToAccount } from "viem/accounts";

/** Both anvil and `abi dev` fund its first accounts. */
const MNEMONIC = "test test test test test test test test test test test junk";

/** @param {number} addressIndex */
export const account = (addressIndex) => mnemonicToAccount(MNEMONIC, { addressIndex });

/** @param {import("viem").HDAccount} owner */
export const keyOf = (owner) => toHex(owner.getHdKey().privateKey ?? "");

export const scratch = mkdtempSync(join(tmpdir(), "abi-outside-"));

/** @type {import("node:child_process").ChildProcess[]} */
const children = [];

// On exit, so that a file which throws before its first test is cleaned up too.
process.on("exit", () => {
  children.forEach((child) => child.kill("SIGKILL"));
  rmSync(scratch, { recursive: true, maxRetries: 3 });
});

/**
 * Starts a program in the scratch folder, and collects the lines of one of its outputs.
 * @param {string} program
 * @param {string[]} args
 * @param {{ read: "stdout" | "stderr", env?: Record<string, string> }} options
 * @returns {(pattern: RegExp) => Promise<RegExpMatchArray>} Waits for a line, which may have come already.
 */
export function launch(program, args, { read, env }) {
  const child = spawn(program, args, { cwd: scratch, env: { ...process.env, ...env } });
  children.push(child);
  if (read === "stdout") child.stderr.pipe(process.stderr);
  else child.stdout.resume();
  // A running server must not keep the tests from ending.
  child.unref();
  for (const pipe of child.stdio) /** @type {import("node:net").Socket} */ (pipe).unref();

  /** @type {string[]} */
  const lines = [];
  let ended = false;
  createInterface(child[read])
    .on("line", (line) => lines.push(line))
    .on("close", () => (ended = true));

  return (pattern) =>
    until(`${program} prints ${pattern}`, () => {
      const match = lines.find((line) => pattern.test(line))?.match(pattern);
      if (!match && ended) throw new Error(`${program} ended before it printed ${pattern}:\n${lines.join("\n")}`);
      return match;
    });
}

/**
 * Polls until `attempt` gives something truthy, and returns that.
 * @template T
 * @param {string} what
 * @param {() => T | Promise<T>} attempt
 * @returns {Promise<NonNullable<T>>}
 */
export async function until(what, attempt, seconds = 35) {
  const deadline = Date.now() + seconds * 1000;
  while (Date.now() < deadline) {
    const value = await attempt();
    if (value) return value;
    await sleep(50);
  }
  throw new Error(`waited ${seconds} s until ${what}`);
}

/**
 * The body of a response, which must be a success.
 * @param {Response} response
 */
export async function jsonOf(response) {
  const text = await response.text();
  assert.ok(response.ok, `${response.url} answered ${response.status}: ${text}`);
  return JSON.parse(text);
}

/**
 * @param {Record<string, unknown>} actual
 * @param {Record<string, unknown>} expected
 */
export function assertHas(actual, expected) {
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((key) => [key, actual[key]])), expected);
}
