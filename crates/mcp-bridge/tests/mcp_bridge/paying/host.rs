use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientConfig, ContentBlock, ElicitRequestParams,
    ElicitResult, ElicitationAction, ElicitationCapability, ProgressNotificationParam,
    ProtocolVersion, Tool,
};
use rmcp::service::{
    ClientLifecycleMode, NotificationContext, RequestContext, RunningService,
    serve_client_with_lifecycle,
};
use rmcp::{ClientHandler, ErrorData, RoleClient, ServiceExt};
use serde_json::{Value, json};
use stellar_agent_mcp_bridge::{Bridge, confirming};
use stellar_agent_protocol::JobId;
use tokio::sync::{Notify, watch};

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    Legacy,
    Modern,
}

/// The person behind a host, and what they have been shown.
#[derive(Default)]
pub struct Person {
    has_forms: bool,
    /// A form stays open while there is none.
    pub answer: watch::Sender<Option<ElicitResult>>,
    pub forms: watch::Sender<Vec<Value>>,
    pub progress: watch::Sender<Vec<ProgressNotificationParam>>,
    pub list_changed: Notify,
}

pub fn yes() -> ElicitResult {
    ElicitResult::new(ElicitationAction::Accept).with_content(json!({"approve": true}))
}

impl ClientHandler for Person {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.capabilities.elicitation = self.has_forms.then(ElicitationCapability::new);
        config
    }

    async fn create_elicitation(
        &self,
        form: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        self.forms.send_modify(|forms| forms.push(json!(form)));
        Ok(self.answer.subscribe().wait_for(Option::is_some).await.unwrap().clone().unwrap())
    }

    async fn on_progress(
        &self,
        step: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        self.progress.send_modify(|steps| steps.push(step));
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.list_changed.notify_one();
    }
}

pub struct Host(pub RunningService<RoleClient, Person>);

impl Host {
    pub async fn without_forms(bridge: &Bridge, era: Era) -> Self {
        Self::connect(bridge, era, Person::default()).await
    }

    pub async fn with_forms(bridge: &Bridge, era: Era) -> Self {
        Self::connect(bridge, era, Person { has_forms: true, ..Person::default() }).await
    }

    async fn connect(bridge: &Bridge, era: Era, person: Person) -> Self {
        let ((near, far), bridge) = (tokio::io::duplex(1 << 16), bridge.clone());
        tokio::spawn(async move {
            if let Ok(server) = bridge.serve(confirming(far)).await {
                server.waiting().await.unwrap();
            }
        });
        let lifecycle = match era {
            Era::Legacy => ClientLifecycleMode::Initialize,
            Era::Modern => ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            },
        };
        Self(serve_client_with_lifecycle(person, near, lifecycle).await.unwrap())
    }

    pub fn person(&self) -> &Person {
        self.0.service()
    }

    pub async fn tools(&self) -> Vec<Tool> {
        self.0.list_all_tools().await.unwrap()
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> CallToolResult {
        self.0.call_tool(request(tool, arguments)).await.unwrap()
    }

    pub async fn say(&self, tool: &str, text: &str) -> CallToolResult {
        self.call(tool, json!({"text": text})).await
    }

    /// Calls `gated`, and cancels once the provider is at work.
    pub async fn start_and_cancel(&self, text: &str) {
        tokio::select! {
            result = self.say("gated", text) => panic!("{result:?}"),
            () = self.until_running() => {}
        }
        // An answer to this shows that the cancellation, sent before it, has been read.
        self.call("show_budget", json!({})).await;
    }

    pub async fn until_running(&self) {
        let is_running = |step: &ProgressNotificationParam| {
            step.message.as_ref().is_some_and(|message| message.ends_with("running"))
        };
        let mut progress = self.person().progress.subscribe();
        progress.wait_for(|steps| steps.iter().any(is_running)).await.unwrap();
    }
}

pub fn request(tool: &str, arguments: Value) -> CallToolRequestParams {
    CallToolRequestParams::new(tool.to_owned())
        .with_arguments(arguments.as_object().unwrap().clone())
}

pub fn text(result: &CallToolResult) -> String {
    let blocks = result.content.iter().filter_map(ContentBlock::as_text);
    blocks.map(|block| block.text.as_str()).collect::<Vec<_>>().join("\n")
}

/// The text outside every fence.
pub fn unfenced(text: &str) -> String {
    let before_fence = |part| str::split(part, "<provider-text").next().unwrap();
    text.split("</provider-text>").map(before_fence).collect()
}

pub fn job_id(result: &CallToolResult) -> JobId {
    let text = text(result);
    text.split([' ', '.', ',', ':', '"']).find_map(|word| word.parse().ok()).expect(&text)
}

#[track_caller]
pub fn assert_echoed(result: &CallToolResult, said: &str) {
    assert_eq!(result.structured_content, Some(json!({"text": said})), "{result:?}");
    assert_eq!(result.is_error, Some(false));
}

#[track_caller]
pub fn assert_error(result: &CallToolResult, says: &str) {
    assert_eq!((result.is_error, &result.structured_content), (Some(true), &None), "{result:?}");
    assert!(text(result).contains(says), "{}", text(result));
}
