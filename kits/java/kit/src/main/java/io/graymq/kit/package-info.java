/**
 * The client side of vivo's LUBAN gray release scheme, for rocketmq-client 4.9 and 5.x.
 *
 * <p>{@link io.graymq.kit.GrayFlagHook} tells graymq which lane a client is in,
 * {@link io.graymq.kit.GrayQueueSelector} sends gray messages to a topic's gray queues, and
 * {@link io.graymq.kit.AllocateMessageQueueGray} gives those queues to the canaries. Each works without the others,
 * and all are thread-safe.
 */
package io.graymq.kit;
