//! A TCP proxy on loopback whose connections can go silent.

use std::{net::SocketAddr, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::Notify,
};

/// It forwards to one server only, whatever a `CONNECT` asks for. It ends with the test's runtime.
#[derive(Clone)]
pub(super) struct Relay {
    pub(super) address: SocketAddr,
    upstream: SocketAddr,
    freeze: Arc<Notify>,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
struct Seen {
    tunnels: Vec<String>,
    swallowed: usize,
}

impl Relay {
    pub(super) async fn start(upstream: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Self {
            address: listener.local_addr().unwrap(),
            upstream,
            freeze: Arc::default(),
            seen: Arc::default(),
        };
        let serving = relay.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serving.clone().forward(socket));
            }
        });
        relay
    }

    async fn forward(self, mut client: TcpStream) -> io::Result<()> {
        let frozen = self.freeze.notified();
        let mut first = [0];
        client.peek(&mut first).await?;
        if first == *b"C" {
            self.open_tunnel(&mut client).await?;
        }
        let mut server = TcpStream::connect(self.upstream).await?;
        tokio::select! {
            biased;
            () = frozen => {}
            ended = io::copy_bidirectional(&mut client, &mut server) => return ended.map(drop),
        }
        client.read_u8().await?;
        self.seen.lock().swallowed += 1;
        io::copy(&mut client, &mut io::sink()).await.map(drop)
    }

    async fn open_tunnel(&self, client: &mut TcpStream) -> io::Result<()> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(client.read_u8().await?.into());
        }
        self.seen.lock().tunnels.push(head);
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await
    }

    /// The connections that exist stay open and carry nothing more. New ones work.
    pub(super) fn freeze(&self) {
        self.freeze.notify_waiters();
    }

    /// How many frozen connections have been sent a request.
    pub(super) fn swallowed(&self) -> usize {
        self.seen.lock().swallowed
    }

    /// The heads of the `CONNECT` requests since the last call.
    pub(super) fn take_tunnels(&self) -> Vec<String> {
        std::mem::take(&mut self.seen.lock().tunnels)
    }
}
