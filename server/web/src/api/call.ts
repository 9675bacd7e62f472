// The JSON API, typed by the protos. 64-bit integers are bigints, so every step is exact.

import {
  create,
  type DescMessage,
  type DescMethodUnary,
  fromJson,
  type JsonValue,
  type MessageInitShape,
  type MessageShape,
  toJsonString,
} from "@bufbuild/protobuf";
import { useCallback } from "preact/hooks";

import { send } from "./http.ts";
import { type Polled, usePoll } from "./poll.ts";

type Method<I extends DescMessage, O extends DescMessage> = Pick<DescMethodUnary<I, O>, "name" | "input" | "output">;

function encode<I extends DescMessage>(input: I, request: MessageInitShape<I>): string {
  return toJsonString(input, create(input, request));
}

function decode<O extends DescMessage>(output: O, text: string): MessageShape<O> {
  return fromJson(output, JSON.parse(text) as JsonValue, { ignoreUnknownFields: true });
}

/** Throws an ApiError, unless `signal` ends it. */
export async function call<I extends DescMessage, O extends DescMessage>(
  method: Method<I, O>,
  request: MessageInitShape<I>,
  signal?: AbortSignal,
): Promise<MessageShape<O>> {
  return decode(method.output, await send("POST", `api/v1/${method.name}`, encode(method.input, request), signal));
}

interface Answer<T> {
  body: string;
  text: string;
  reply: T;
}

/**
 * Repeats a call, unless there is no request. The reply stays the same object until its content changes. That to an
 * earlier request stands in while this one is pending, but not once it has failed.
 */
export function useCall<I extends DescMessage, O extends DescMessage>(
  method: Method<I, O>,
  request: MessageInitShape<I> | undefined,
  periodMs: number,
): Polled<MessageShape<O>> {
  const body = request && encode(method.input, request);
  const load = useCallback(
    async (signal: AbortSignal, previous?: Answer<MessageShape<O>>) => {
      if (body === undefined) return undefined;
      const text = await send("POST", `api/v1/${method.name}`, body, signal);
      if (text !== previous?.text) return { body, text, reply: decode(method.output, text) };
      return body === previous.body ? previous : { ...previous, body };
    },
    [method, body],
  );
  const { data, error, pending } = usePoll<Answer<MessageShape<O>> | undefined>(load, periodMs);
  return { data: pending || data?.body === body ? data?.reply : undefined, error, pending };
}

/** Equal for equal requests or replies. */
export function fingerprint(value: unknown): string {
  return JSON.stringify(value, (_, inner: unknown) => (typeof inner === "bigint" ? `${inner}` : inner));
}
