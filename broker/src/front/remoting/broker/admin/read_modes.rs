//! Whether a group pulls or pops a topic.

use graymq_remoting::messages::{RequestMode, RequestModes, SetRequestMode};
use graymq_remoting::{Command, Reply};

use crate::admin::group_configs;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::broker::assignment::on_the_wire;
use crate::front::remoting::broker::context::RequestContext;
use crate::group::ReadMode;

pub(super) fn set_mode(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let SetRequestMode { topic, consumer_group, mode, pop_share_queue_num } = request.json()?;
    let mode = match mode {
        RequestMode::Pull => ReadMode::Pull,
        RequestMode::Pop => ReadMode::Pop { sharing: pop_share_queue_num.try_into().unwrap_or(0) },
    };

    cx.broker.consumers.set_read_mode(&consumer_group, &topic, mode)?;
    answer.done()
}

pub(super) fn modes(cx: &RequestContext<'_>, _: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
    let mut all = RequestModes::default();
    for (topic, group, mode) in group_configs::read_modes(&cx.broker.groups) {
        let (mode, pop_share_queue_num) = on_the_wire(mode);
        let topic = topic.to_string();
        let consumer_group = group.to_string();
        let groups = all.by_topic.entry(topic.clone()).or_default();
        let set = SetRequestMode { topic, consumer_group, mode, pop_share_queue_num };
        groups.insert(group.to_string(), set);
    }
    answer.send(Reply::success().json(all))
}
