//! The requests of Apache's admin tools: routes, write permission, KV config and settings.

use std::net::SocketAddr;

use graymq_remoting::messages::{
    AddWritePermReply, DeleteRouteRequest, KvListRequest, KvReply, KvRequest, KvTable,
    PutKvRequest, TopicRequest, TopicRoute, WipeWritePermReply, WritePermRequest,
};
use graymq_remoting::{Command, Reply, RequestCode, ResponseCode};

use crate::config;
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::audit;
use crate::front::remoting::failure::Failure;
use crate::front::remoting::java_properties;
use crate::model::excerpt;
use crate::namesrv::NameServer;
use crate::route::TopicQueues;

pub(super) struct AdminRequests<'a> {
    pub name_server: &'a NameServer,
    pub caller: SocketAddr,
}

impl AdminRequests<'_> {
    pub fn handle(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let handled = match request.code() {
            RequestCode::REGISTER_TOPIC_IN_NAMESRV => self.put_route(request, answer),
            RequestCode::DELETE_TOPIC_IN_NAMESRV => self.delete_route(request, answer),
            RequestCode::WIPE_WRITE_PERM_OF_BROKER => self.wipe_writes(request, answer),
            RequestCode::ADD_WRITE_PERM_OF_BROKER => self.restore_writes(request, answer),
            RequestCode::PUT_KV_CONFIG => self.put_value(request, answer),
            RequestCode::GET_KV_CONFIG => self.value(request, answer),
            RequestCode::DELETE_KV_CONFIG => self.delete_value(request, answer),
            RequestCode::GET_KVLIST_BY_NAMESPACE => self.values(request, answer),
            RequestCode::GET_NAMESRV_CONFIG => self.settings(answer),
            RequestCode::UPDATE_NAMESRV_CONFIG => self.update_settings(request, answer),
            code => return Err(Failure::unsupported(code, "name server")),
        };
        audit::log_change(self.caller, request, &handled);
        handled
    }

    fn put_route(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let TopicRequest { topic } = request.header()?;
        let TopicRoute { queue_datas, .. } = request.json()?;
        let queues = queue_datas.into_iter().map(|data| {
            let queues = TopicQueues {
                read: data.read_queue_nums,
                write: data.write_queue_nums,
                permission: data.perm,
                unit_flags: data.topic_sys_flag,
            };
            (data.broker_name, queues)
        });
        self.name_server.routes.put_topic(topic, &queues.collect())?;
        answer.done()
    }

    fn delete_route(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let DeleteRouteRequest { topic, cluster_name } = request.header()?;
        self.name_server.routes.delete_topic(topic, cluster_name.filter(|name| !name.is_empty()));
        answer.done()
    }

    fn wipe_writes(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let topic_count = self.allow_writes(request, false)?;
        answer.send(Reply::success().fields(WipeWritePermReply { topic_count }))
    }

    fn restore_writes(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let topic_count = self.allow_writes(request, true)?;
        answer.send(Reply::success().fields(AddWritePermReply { topic_count }))
    }

    fn allow_writes(&self, request: &Command<'_>, allowed: bool) -> Result<i32, Failure> {
        let WritePermRequest { broker_name } = request.header()?;
        let topics = self.name_server.routes.allow_writes(broker_name, allowed);
        Ok(topics.try_into().unwrap_or(i32::MAX))
    }

    fn put_value(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let PutKvRequest { namespace, key, value } = request.header()?;
        self.name_server.key_values.put(namespace, key, value)?;
        answer.done()
    }

    fn value(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let KvRequest { namespace, key } = request.header()?;
        let value = self.name_server.key_values.get(namespace, key).ok_or_else(|| {
            let cause =
                format_args!("namespace {} has no key {}", excerpt(namespace), excerpt(key));
            Failure::new(ResponseCode::QUERY_NOT_FOUND, cause)
        })?;
        answer.send(Reply::success().fields(KvReply { value: &value }))
    }

    fn delete_value(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let KvRequest { namespace, key } = request.header()?;
        self.name_server.key_values.delete(namespace, key)?;
        answer.done()
    }

    fn values(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let KvListRequest { namespace } = request.header()?;
        let table = self.name_server.key_values.list(namespace);
        if table.is_empty() {
            let cause = format_args!("namespace {} has no keys", excerpt(namespace));
            return Err(Failure::new(ResponseCode::QUERY_NOT_FOUND, cause));
        }
        answer.send(Reply::success().json(KvTable { table }))
    }

    fn settings(&self, answer: &mut Answer<'_>) -> Handled {
        answer.send(Reply::success().body(java_properties::to_text(self.name_server.settings())))
    }

    fn update_settings(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        Error::check_limit(
            "bytes of settings",
            request.body.len(),
            config::MAX_FILE_BYTES as usize,
        )?;
        let text = str::from_utf8(&request.body)
            .map_err(|_| Error::invalid("the settings are not UTF-8"))?;
        let changes = config::properties(text);
        self.name_server.update_settings(changes.iter().map(|(key, value)| (&**key, &**value)))?;
        answer.done()
    }
}
