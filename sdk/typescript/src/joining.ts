// The tokens with which nodes join.
import type { CallOptions } from "./options.js";
import type { Tier } from "./placement.js";
import { optional, orNone, reader, time } from "./wire.js";

/** A token with which one node can join. */
export interface JoinToken {
  id: string;
  state: "open" | "used" | "expired" | "withdrawn";
  /** The highest that the node is believed to have. */
  maxTier: Tier;
  /** Undefined if the node chooses, as is `address`. */
  name: string | undefined;
  address: string | undefined;
  replace: boolean;
  labels: Record<string, string>;
  /** The org that the node is dedicated to. */
  orgId: string | undefined;
  createdAt: Date;
  expiresAt: Date;
  usedAt: Date | undefined;
  /** The name of the node that joined with it. */
  usedBy: string | undefined;
  /** What goes in the node's token file. Only a new token has it. */
  secret: string | undefined;
}

export const readJoinToken = reader<JoinToken>({
  name: orNone,
  address: orNone,
  orgId: orNone,
  createdAt: time,
  expiresAt: time,
  usedAt: optional(time),
  usedBy: orNone,
  secret: orNone,
});

/** What a token fixes besides the tier. */
export interface JoinOptions extends CallOptions {
  /** By default the node chooses one that is free. */
  name?: string;
  /** Where replicas reach it, as HOST:PORT. By default it says so at each start. */
  address?: string;
  /** Lets it take the place of the node that has the name, with that one's sandboxes. */
  replace?: boolean;
  labels?: Record<string, string>;
  /** An org to dedicate it to. */
  org?: string;
  /** In seconds. The default is an hour. */
  lifetime?: number;
}
